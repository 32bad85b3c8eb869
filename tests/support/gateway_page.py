"""Uses the gateway's page as a person does, and makes models whose findings are known."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from support.gateway import encoded
from support.vision_models import answering, flat

GREY = 128


def detector(label="cat", box=(0.25, 0.2, 0.75, 0.6)):
    """Always finds `label`, with a score of 0.8. `box` is top, left, bottom and right."""
    return answering([[box] * 2], [[0, 0]], [[0.8, 0.8]], [1], files={"labels.txt": f"{label}\n"})


def model_options(folder, models):
    """The command line for `models`, which are files' contents by name."""
    options = []
    for index, (name, content) in enumerate(models.items()):
        (path := folder / f"{index}.tflite").write_bytes(content)
        options += ["--model", f"{name}={path}"]
    return options


def grey_picture(folder, name="grey.png"):
    """A file of 400 x 200 pixels."""
    (path := folder / name).write_bytes(encoded(flat((GREY,) * 3, 200, 400)))
    return path


class Tab:
    """A browser's tab, with a record of what it has asked for and complained of."""

    def __init__(self, page):
        self.page = page
        self.urls, self.complaints = [], []
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def open(self, url, state="Live"):
        self.page.goto(url)
        expect(self["#connection"]).to_have_text(state)

    def figure(self, card, name):
        """The figure under the caption `name`, in the card that has this heading."""
        heading = self.page.get_by_role("heading", name=card, exact=True)
        return heading.locator(f"xpath=ancestor::li[1]//dt[.='{name}']/../dd").first

    def drop(self, path):
        """The browser itself makes the events, as it does for a file manager's drag."""
        self["#drop"].scroll_into_view_if_needed()
        box = self["#drop"].bounding_box()
        where = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        session = self.page.context.new_cdp_session(self.page)
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "data": data, **where})
        session.detach()

    def drawn(self):
        """The pixels of the result, as the browser has decoded them."""
        url = self["#picture"].evaluate(
            """async (image) => {
                await image.decode();
                const canvas = document.createElement("canvas");
                [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
                canvas.getContext("2d").drawImage(image, 0, 0);
                return canvas.toDataURL();
            }"""
        )
        file = io.BytesIO(base64.b64decode(url.partition(",")[2]))
        return np.asarray(Image.open(file).convert("RGB"))

    def wait_for_poll(self):
        with self.page.expect_response("**/page/status"):
            pass
