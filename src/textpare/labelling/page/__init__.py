"""The labelling page: static files that the browser loads as they are."""
