"""Users' text in the cells of a table, where it must stay text."""

import re

FORMULA = re.compile(r"'*[=+\-@\t\r]")  # a spreadsheet would compute a cell that starts like this
LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, this and the star would belong to the line break before it
    "*": "{*}",
}


def csv_cell(text: str) -> str:
    text = "'" + text if FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search('[,"\r\n]', text) else text


def from_csv_cell(text: str) -> str:
    """Removes the apostrophe that `csv_cell` added. The CSV reader has removed the quotes."""
    return text.removeprefix("'") if FORMULA.match(text) else text


def markdown_cell(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", " ".join(text.splitlines()))


def latex_cell(text: str) -> str:
    return " ".join(text.splitlines()).translate(str.maketrans(LATEX))
