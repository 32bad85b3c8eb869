"""What requests bring does not stay in the gateway's memory, whatever becomes of them."""

from concurrent.futures import ThreadPoolExecutor

from PIL.PngImagePlugin import PngInfo

from support.gateway import encoded
from support.vision_models import flat

MIB = 1 << 20


def growth(gateway, send, count, at_once):
    """The statuses of `count` requests, and how many MiB they add to the peak."""
    before = gateway.memory("VmHWM")
    with ThreadPoolExecutor(at_once) as threads:
        statuses = {reply.status_code for reply in threads.map(lambda _: send(), range(count))}
    return statuses, (gateway.memory("VmHWM") - before) / MIB


def test_the_bodies_of_refused_requests_are_freed_at_once(on_cpu):
    with on_cpu(env={"ELKHORN_TOKEN": "key"}) as gateway:
        statuses, mib = growth(gateway, lambda: gateway.detect(bytes(16 * MIB)), 20, 1)
    assert statuses == {401} and mib < 4 * 16


def test_large_pictures_on_many_threads_take_the_memory_of_a_few(on_cpu):
    photo, mib_each = encoded(flat((255, 0, 0), 2000, 3000), "JPEG"), 2000 * 3000 * (4 + 3) / MIB
    with on_cpu("--max-pixels", 2000 * 3000, "--max-run-seconds", 60) as gateway:
        statuses, mib = growth(gateway, lambda: gateway.detect(photo), 16, 16)
    assert statuses == {200} and mib < 4 * mib_each


def test_a_small_png_cannot_unpack_into_much_text(on_cpu):
    text = PngInfo()
    for number in range(60):
        text.add_text(f"note {number}", "a" * 1_000_000, zip=True)
    picture = encoded(flat((255, 0, 0)), pnginfo=text)
    with on_cpu() as gateway:
        statuses, mib = growth(gateway, lambda: gateway.detect(picture), 4, 4)
    assert statuses == {400} and mib < 40
