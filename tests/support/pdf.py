"""Small PDFs, sound and otherwise. They have no table of offsets, which readers rebuild."""


def stream(content, entries=""):
    return f"<< {entries} /Length {len(content)} >>\nstream\n{content}\nendstream"


def write_pdf(path, pages, box="0 0 320 180", extra=(), trailer=""):
    """`pages` are content streams. The `extra` objects are numbered from 3, and the first is the form /X."""
    first = 3 + len(extra)
    kids = " ".join(f"{first + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] >>", *extra]
    for content in pages:
        facts = f"/MediaBox [{box}] /Resources << /XObject << /X 3 0 R >> >> /Contents {len(objects) + 2} 0 R"
        objects += [f"<< /Type /Page /Parent 2 0 R {facts} >>", stream(content)]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R {trailer} >>\n%%EOF\n")
    return path


def numbered(count):
    """Pages whose left half has the page's index as its level of red."""
    return [f"{index / 255:.5f} 0 1 rg 0 0 160 180 re f" for index in range(count)]
