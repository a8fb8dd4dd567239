"""Write a large workbook's XML directly, for which openpyxl would take minutes."""

import io
import zipfile
from html import escape

import openpyxl
import pandas as pd
from openpyxl.utils import get_column_letter
from openpyxl.xml.constants import REL_NS, SHARED_STRINGS, SHEET_MAIN_NS

SHEET_PART, STRINGS_PART = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"


def _write_workbook(path, rows_xml, strings):
    """`rows_xml` yields the content of sheetData, and `strings` are the shared strings."""
    workbook, template = openpyxl.Workbook(), io.BytesIO()
    workbook.save(template)
    with zipfile.ZipFile(template) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        parts = {name: source.read(name).decode() for name in source.namelist() if name != SHEET_PART}
        if STRINGS_PART not in parts:
            override = f'<Override PartName="/{STRINGS_PART}" ContentType="{SHARED_STRINGS}"/>'
            relationship = f'<Relationship Id="strings" Type="{REL_NS}/sharedStrings" Target="sharedStrings.xml"/>'
            for name, element in (("[Content_Types].xml", override), ("xl/_rels/workbook.xml.rels", relationship)):
                head, _, tail = parts[name].rpartition("</")
                parts[name] = f"{head}{element}</{tail}"
        items = "".join(f"<si><t>{escape(text)}</t></si>" for text in strings)
        for name, content in (parts | {STRINGS_PART: f'<sst xmlns="{SHEET_MAIN_NS}">{items}</sst>'}).items():
            file.writestr(name, content)
        with io.TextIOWrapper(file.open(SHEET_PART, "w"), "utf-8", newline="") as sheet:
            sheet.write(f'<worksheet xmlns="{SHEET_MAIN_NS}"><dimension ref="A1"/><sheetData>')
            sheet.writelines(rows_xml)
            sheet.write("</sheetData></worksheet>")
    return path


def write_shared_string_workbook(path, frame):
    """Write `frame` as Excel does, with each text as an index into the shared strings."""
    strings, columns = list(frame.columns), []
    header, template = "", ""
    for index, name in enumerate(frame.columns):
        letter, values, type_attribute = get_column_letter(index + 1), frame[name], ""
        if not pd.api.types.is_numeric_dtype(values):
            codes, texts = pd.factorize(values)
            values, type_attribute = codes + len(strings), ' t="s"'
            strings += list(texts)
        columns.append(values.tolist())
        header += f'<c r="{letter}1" t="s"><v>{index}</v></c>'
        template += f'<c r="{letter}{{0}}"{type_attribute}><v>{{{index + 1}}}</v></c>'
    template = f'<row r="{{0}}" spans="1:{len(columns)}">{template}</row>'
    rows = map(template.format, range(2, len(frame) + 2), *columns, strict=True)
    return _write_workbook(path, [f'<row r="1">{header}</row>', *rows], strings)
