"""The program that renders a PDF for `Slides`: `pdf_pages.py FILE LONG_SIDE_PX`, and then a page's index on each line.

Each answer is a line of JSON: the cause of a failure, or the length of the pixels that follow and then the number of
pages, or a page's width and height.
"""

import json
import sys

import pypdfium2 as pdfium

if sys.platform == "linux":
    import resource

MAX_MEMORY_BYTES = 2 * 2**30
PAGE_CPU_S = 60  # in case the parent, which waits for less, has died
_CAUSES = {
    pdfium.raw.FPDF_ERR_PASSWORD: "the PDF is locked\nOpen it with its password, and print it to a new PDF.",
    pdfium.raw.FPDF_ERR_SECURITY: "the PDF is locked, in a way that cannot be read",
    pdfium.raw.FPDF_ERR_FILE: "the PDF cannot be opened",
}


def answer(facts: object, pixels: bytes = b"") -> None:
    sys.stdout.buffer.write(json.dumps(facts).encode() + b"\n" + pixels)
    sys.stdout.buffer.flush()


def limit_resources() -> None:
    if sys.platform == "linux":  # macOS ignores a limit on memory, and Windows has no such call
        spent_s = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
        for kind, most in ((resource.RLIMIT_DATA, MAX_MEMORY_BYTES), (resource.RLIMIT_CPU, spent_s + PAGE_CPU_S)):
            hard = resource.getrlimit(kind)[1]
            resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


def serve(path: str, long_side_px: int) -> None:
    limit_resources()
    document = pdfium.PdfDocument(path)
    answer([0, len(document)])
    for line in sys.stdin.buffer:
        limit_resources()
        page = document[int(line)]
        bitmap = page.render(scale=(long_side_px - 0.01) / max(page.get_size()), rev_byteorder=True)
        answer([len(pixels := bytes(bitmap.buffer)), bitmap.width, bitmap.height], pixels)
        page.close()


if __name__ == "__main__":
    try:
        serve(sys.argv[1], int(sys.argv[2]))
    except pdfium.PdfiumError as error:
        answer(_CAUSES.get(error.err_code, "the PDF is damaged, or has no pages"))
    except OSError:
        answer(_CAUSES[pdfium.raw.FPDF_ERR_FILE])
