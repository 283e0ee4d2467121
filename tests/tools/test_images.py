import io

import PIL.Image

from hutch.tools import Image, Outcome
from hutch.tools.images import MAX_IMAGE, fit_images

NOISE = "import os, PIL.Image; PIL.Image.frombytes('RGBA', (1200, 900), os.urandom(4 * 1200 * 900)).save('a.png')"


def test_a_large_image_is_read_as_a_smaller_copy(box):
    box.computer.python(NOISE)
    assert box.computer.files.stat("a.png").size > MAX_IMAGE
    outcome = box.call("read_file", {"path": "a.png"})
    [image] = outcome.images
    assert len(image.data) <= MAX_IMAGE and "smaller" in outcome.text
    copy = PIL.Image.open(io.BytesIO(image.data))
    assert (copy.size, copy.get_format_mimetype()) == ((1200, 900), image.media_type)


def test_images_that_fit_stay_in_order_and_one_that_cannot_be_shrunk_is_named(box):
    first, broken, last = (Image("image/png", bytes(size)) for size in (6000, 9000, 1000))
    whole = Outcome("exit status 0", images=(first, broken, last))
    assert fit_images(whole, box.computer, 16_000) == whole
    fitted = fit_images(whole, box.computer, 15_000)
    assert fitted.images == (first, last)
    assert fitted.status == "exit status 0. Image 2 was left out: make one of under 8 KB"


def test_a_figure_is_never_more_than_a_models_api_takes(box):
    box.computer.python(NOISE)
    [image] = box.call("python", {"code": "PIL.Image.open('a.png')"}).images
    assert len(image.data) <= MAX_IMAGE
