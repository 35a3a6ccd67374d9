"""`python -m textpare`."""

from textpare.commands.main import main

if __name__ == "__main__":
    raise SystemExit(main())
