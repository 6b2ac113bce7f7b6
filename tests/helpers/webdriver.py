"""Drives the system's Firefox and WebKitGTK through one interface. Playwright needs its own builds of them.

Both accept W3C WebDriver commands: Firefox through Marionette, and WebKitGTK over HTTP.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx

from helpers.server_processes import TIMEOUT_SECONDS, wait_until
from helpers.studies import require_dependency

KEY_CODES = {
    "Tab": "\ue004",
    "Enter": "\ue006",
    "Shift": "\ue008",
    "Space": " ",
    "Home": "\ue011",
    "ArrowLeft": "\ue012",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
}
FIREFOX_PREFERENCES = {
    # Firefox picks a free port and writes it to MarionetteActivePort in the profile.
    "marionette.port": 0,
    "intl.accept_languages": "en",
    # Marionette turns off updates and telemetry. Without DNS, no other background service can connect either.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    # Spare content processes only cost CPU time.
    "dom.ipc.processPrelaunch.enabled": False,
}
# Returns the viewport position at a fraction of the element's width, or null until it can be clicked there.
LOCATE_SCRIPT = """
const [selector, text, fraction] = arguments;
const matches = [...document.querySelectorAll(selector)];
const element = matches.find((each) => text === null || each.textContent === text);
if (!element || element.disabled || element.closest("[inert]")) return null;
element.scrollIntoView({ block: "nearest" });
const box = element.getClientRects()[0];
if (!box) return null;
const [x, y] = [box.left + fraction * box.width, box.top + box.height / 2].map(Math.round);
return element.contains(document.elementFromPoint(x, y)) ? { x, y } : null;
"""
RECORD_ERRORS_SCRIPT = """
window.pageErrors = [];
for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
  addEventListener(type, (event) => pageErrors.push(`${event.message ?? event.reason ?? event.blockedURI}`));
}
"""


class BrowserWindow:
    """A window that takes real pointer and key input. Elements are given by CSS selector and exact text."""

    def __init__(self, client):
        self.client = client
        self.resize()

    def resize(self, width=1280):
        self.client.set_window_rect(width=width, height=900)
        wait_until(lambda: self.evaluate("return innerWidth") == width, f"a width of {width} px", 0.05)

    def evaluate(self, script, *arguments):
        return self.client.execute_script(script, list(arguments))

    def navigate(self, url):
        """Load `url`. Fails if the previous page had a JavaScript error or a CSP violation."""
        page_errors = self.evaluate("return window.pageErrors ?? []")
        self.client.navigate(url)
        self.evaluate(RECORD_ERRORS_SCRIPT)
        assert page_errors == []

    def get_texts(self, selector):
        return self.evaluate(
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)", selector
        )

    def wait_for_texts(self, selector, *expected_texts):
        """Wait until the elements that match `selector` have exactly `expected_texts`."""
        try:
            wait_until(lambda: self.get_texts(selector) == list(expected_texts), selector, 0.05)
        except AssertionError:
            assert self.get_texts(selector) == list(expected_texts)

    def locate_point(self, selector, text=None, fraction=0.5):
        """Wait until the element can be clicked, and return the point at `fraction` of its width."""
        return wait_until(
            lambda: self.evaluate(LOCATE_SCRIPT, selector, text, fraction),
            f"{selector} with the text {text!r}",
            0.05,
        )

    def click(self, selector, text=None, *, fraction=0.5, count=1):
        point = self.locate_point(selector, text, fraction)
        self.perform_mouse_actions(point, *["pointerDown", "pointerUp"] * count)

    def drag(self, start_point, end_point):
        midpoint = {axis: (start_point[axis] + end_point[axis]) // 2 for axis in "xy"}
        self.perform_mouse_actions(start_point, "pointerDown", midpoint, end_point, "pointerUp")

    def perform_mouse_actions(self, *steps):
        """Perform `steps`, each a point to move to or an action of the left button."""
        actions = [
            {"type": step, "button": 0}
            if isinstance(step, str)
            else {"type": "pointerMove", "duration": 0, **step}
            for step in steps
        ]
        self.client.perform_actions(
            [{"type": "pointer", "id": "mouse", "parameters": {"pointerType": "mouse"}, "actions": actions}]
        )

    def press_keys(self, *chords):
        """Press each of `chords`: a character, or names from KEY_CODES as in "Shift+ArrowLeft"."""
        actions = []
        for chord in chords:
            codes = [KEY_CODES[name] for name in chord.split("+")] if len(chord) > 1 else [chord]
            actions += [{"type": "keyDown", "value": code} for code in codes]
            actions += [{"type": "keyUp", "value": code} for code in reversed(codes)]
        self.client.perform_actions([{"type": "key", "id": "keyboard", "actions": actions}])


class MarionetteClient:
    def __init__(self, port):
        from marionette_driver.marionette import Marionette

        self.marionette = Marionette(port=port, socket_timeout=TIMEOUT_SECONDS)
        self.marionette.start_session()
        self.set_window_rect = self.marionette.set_window_rect
        self.navigate = self.marionette.navigate
        self.perform_actions = self.marionette.actions.perform

    def execute_script(self, script, arguments):
        return self.marionette.execute_script(script, arguments, sandbox=None)


class WebDriverClient:
    def __init__(self, http_client):
        self.http_client = http_client
        self.path = "/session"
        self.path += "/" + self.post_command("", capabilities={})["sessionId"]

    def post_command(self, path, **parameters):
        response = self.http_client.post(self.path + path, json=parameters)
        assert response.is_success, response.text
        return response.json()["value"]

    def set_window_rect(self, **rect):
        self.post_command("/window/rect", **rect)

    def navigate(self, url):
        self.post_command("/url", url=url)

    def execute_script(self, script, arguments):
        return self.post_command("/execute/sync", script=script, args=arguments)

    def perform_actions(self, actions):
        self.post_command("/actions", actions=actions)


@contextmanager
def run_process_group(command, home_directory, **variables):
    """Run `command` with a minimal environment, and kill it and its children on exit."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(home_directory), "LANG": "C.UTF-8", **variables}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def launch_firefox(home_directory):
    executable_path = require_dependency(shutil.which("firefox-esr"), "Firefox (Debian package firefox-esr)")
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in FIREFOX_PREFERENCES.items())
    (home_directory / "user.js").write_text("".join(lines))
    port_file = home_directory / "MarionetteActivePort"
    command = [executable_path, "--headless", "--marionette", "--no-remote", "--profile", home_directory]
    with run_process_group(command, home_directory):
        port = wait_until(lambda: port_file.exists() and port_file.read_text(), "Marionette to listen", 0.05)
        client = MarionetteClient(int(port))
        yield BrowserWindow(client)
        client.marionette.cleanup()


def is_listening(http_client):
    with suppress(httpx.ConnectError):
        return http_client.get("/status").is_success
    return False


@contextmanager
def launch_webkit(home_directory):
    driver_path = require_dependency(
        shutil.which("WebKitWebDriver"), "WebKitGTK (Debian package webkit2gtk-driver)"
    )
    xvfb_path = require_dependency(shutil.which("Xvfb"), "Xvfb (Debian package xvfb)")
    with ExitStack() as stack:
        xvfb_command = [xvfb_path, "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x1000x24"]
        display_number = (
            stack.enter_context(run_process_group(xvfb_command, home_directory)).stdout.readline().strip()
        )
        # WebKitWebDriver does not report a port that it picked itself.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        stack.enter_context(
            run_process_group(
                [driver_path, "--host=127.0.0.1", f"--port={port}"],
                home_directory,
                DISPLAY=f":{display_number}",
                NO_AT_BRIDGE="1",
            )
        )
        http_client = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=TIMEOUT_SECONDS, trust_env=False)
        )
        wait_until(lambda: is_listening(http_client), "WebKitWebDriver to listen", 0.05)
        yield BrowserWindow(WebDriverClient(http_client))
