"""Starting a browser under WebDriver. `EDGEFSL_TEST_BROWSER` is chromium, which is the default, firefox or webkit."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from selenium import webdriver

NAME = os.environ.get("EDGEFSL_TEST_BROWSER", "chromium")
INSECURE_HOST = "till.test"
"""Leads to loopback, but browsers do not take it for a secure origin."""
_PROGRAMS = {
    "chromium": (("chromium", "chromium-browser", "google-chrome"), ("chromedriver",)),
    "firefox": (("firefox-esr", "firefox"), ("geckodriver",)),
    "webkit": (("Xvfb",), ("WebKitWebDriver",)),
}
_PATHS = [next(filter(None, map(shutil.which, names)), None) for names in _PROGRAMS[NAME]]
MISSING = " and ".join(names[0] for names, path in zip(_PROGRAMS[NAME], _PATHS, strict=True) if not path)


@contextmanager
def _chromium(program, driver, downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for argument in (
        *("--headless", "--disable-gpu", "--no-first-run", "--no-proxy-server", "--disable-dev-shm-usage"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
        *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--disable-back-forward-cache"),
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ):
        options.add_argument(argument)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@contextmanager
def _firefox(program, driver, downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    for name, value in {
        "media.navigator.streams.fake": True,
        "media.navigator.permission.disabled": True,
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
    }.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        yield browser


@contextmanager
def _webkit(xvfb, driver, _downloads):
    """It has no headless mode."""
    command = [xvfb, "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x1000x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as screen:
        try:
            environment = {**os.environ, "DISPLAY": f":{screen.stdout.readline().decode().strip()}"}
            service = webdriver.WebKitGTKService(driver, env=environment)
            with webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service) as browser:
                yield browser
        finally:
            screen.terminate()


def launch(downloads):
    """A context manager. With the programs' paths given, Selenium fetches nothing."""
    return {"chromium": _chromium, "firefox": _firefox, "webkit": _webkit}[NAME](*_PATHS, downloads)


def resize(browser, width, height, *, touch):
    """Only Chromium behaves as a phone does. Firefox takes taps, and WebKit only a mouse, in 447 pixels or more."""
    if NAME == "chromium":
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": touch}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": touch})
    elif NAME == "firefox":
        size = {"width": width, "height": height}
        browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=size)
    else:
        browser.set_window_rect(0, 0, width, height + 38)  # for its address bar
