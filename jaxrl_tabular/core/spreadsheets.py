"""Writing users' text where a spreadsheet may open it."""


def as_text(label: str) -> str:
    """With an apostrophe in front, if a spreadsheet would run it as a formula."""
    return f"'{label}" if label.lstrip().startswith(("=", "+", "-", "@")) or label.startswith(("\t", "\r")) else label
