from web_browser import browser_fixture  # noqa: F401
