from textpare.commands.main import main

if __name__ == "__main__": raise SystemExit(main())  # noqa: E701  # fmt: skip
