import gzip

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from aftercast.logs import read_logs
from aftercast.logs.formats import sheets


def european(text):
    return text.replace(",", ";").replace(".", ",")


UNTIDY = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": european,
    "thousands points": lambda text: european(text).replace("1234,5", "1.234,5"),
    "thousands commas": lambda text: text.replace("1234.5", '"1,234.5"'),
    "accountant": lambda text: text.replace("-2.5", "(2.5)").replace("-2.0", "−2"),
    "title": lambda text: "Orders, by shop\nExported by,me\n\n" + text,
    "padded title": lambda text: "Orders,,,,,,\n,,,,,,\n" + text,
    "sep line": lambda text: "sep=;\n" + european(text),
    "blank rows": lambda text: text.replace("\nb", "\n\n  \n,,,,,,\nb") + "\n\n",
    "spaces": lambda text: text.replace(",", " , "),
    "quoted after a space": lambda text: text.replace(",north", ', "north"'),
    "header case": lambda text: text.replace("action", " Action").replace("reward", "REWARD"),
    "label case": lambda text: text.replace("wait", "WAIT", 1).replace("north", "North", 1),
    "yes and no": lambda text: text.replace("true", "Yes").replace("false", "NO"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "totals": lambda text: text + "Total,6,1509.25,,,1242,\n",
    "unnamed index": lambda text: "," + text.rstrip().replace("\n", "\n9,"),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("change", UNTIDY)
def test_untidy_text_reads_as_clean(table, saved, assert_same, monkeypatch, change, large):
    if large:
        monkeypatch.setattr(sheets, "_LARGE_BYTES", 0)
    assert_same(read_logs(saved(UNTIDY[change](table.write_csv()))), read_logs(table))


def test_compressed_text(table, saved, assert_same):
    path = saved(gzip.compress(table.write_csv(separator="\t").encode()), "logs.TSV.gz")
    assert_same(read_logs(path), read_logs(table))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_and_not_guessed(saved, refusal, encoding):
    path = saved("obs,action\n1,café\n".encode(encoding))
    assert f"--encoding {encoding}" in refusal(path, one_step=True)
    assert read_logs(path, one_step=True, encoding=encoding).schema.action.labels == ("café",)


@pytest.mark.parametrize(
    ("text", "mark"), [("obs;action\n1.234;a\n", ","), ('obs,action\n"1,234",a\n', ".")]
)
def test_an_ambiguous_mark_needs_the_option(saved, refusal, text, mark):
    assert "--decimal ," in refusal(saved(text), one_step=True)
    assert read_logs(saved(text), one_step=True, decimal=mark).observations.numbers[0, 0] == 1234


@pytest.mark.parametrize(("reward", "expected"), [("0,5", 1234), ("0.5", 1.234)])
def test_another_column_settles_the_mark(saved, reward, expected):
    logs = read_logs(saved(f"obs;action;reward\n1.234;a;{reward}\n"), one_step=True)
    assert logs.observations.numbers[0, 0] == np.float32(expected)


def test_discrete_labels_with_decimal_commas(saved):
    logs = read_logs(saved("obs;action\n1;0,5\n2;10\n"), one_step=True, action_kind="discrete")
    assert logs.schema.action.labels == (0.5, 10)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("2.0001,a", "row 151 (line 152): it has 2 cells"),
        ("2,0001,a,x", "row 151 (line 152): it has 4 cells"),
        ('2.0001,a,"x', "line 152: a quote"),
        ("lots,a,x", "row 151 (line 152), column 'obs'"),
    ],
)
def test_broken_rows_are_named(saved, refusal, monkeypatch, row, words, large):
    if large:
        monkeypatch.setattr(sheets, "_LARGE_BYTES", 0)
    text = "obs,action,note\n" + "1.0001,a,x\n" * 150 + f"{row}\n" + "1.0001,a,x\n" * 5
    assert words in refusal(saved(text), one_step=True)


def test_inch_marks_lose_no_rows_in_a_large_file(saved, monkeypatch):
    monkeypatch.setattr(sheets, "_LARGE_BYTES", 0)
    text = "obs,action,note\n" + "1,a,x\n" * 150 + '2,a,5" nail\n3,a,x\n4,a,6" nail\n5,a,x\n'
    assert len(read_logs(saved(text), one_step=True)) == 154


def test_lines_count_titles_and_blank_rows(saved, refusal):
    message = refusal(saved("Title\n\nobs,action,reward\n1,a,1\n\n2,b,\n"), one_step=True)
    assert "(line 6), column 'reward'" in message


def test_repeated_names_are_refused(saved, refusal):
    assert "named 'obs'" in refusal(saved("obs,obs,action\n1,2,a\n"), one_step=True)


def test_a_workbook_with_notes_a_title_and_two_tables(table, tmp_path, assert_same, refusal):
    def write(*names):
        with xlsxwriter.Workbook(path := tmp_path / "logs.xlsx") as book:
            book.add_worksheet("Read me").write_column(0, 0, ["Exported", "by hand"])
            for name in names:
                sheet = book.add_worksheet(name)
                sheet.write(0, 1, "Orders")
                for index, row in enumerate([table.columns, *table.rows()]):
                    sheet.write_row(index + 2, 1, row)
        return path

    assert_same(read_logs(write("May")), read_logs(table))
    assert "--sheet May" in refusal(write("May", "June"))
    assert_same(read_logs(write("May", "June"), sheet="june"), read_logs(table))


def test_a_workbooks_numbers_are_never_ambiguous(tmp_path):
    table = pl.DataFrame({"obs": [1.234], "action": ["a"], "reward": ["0,5"]})
    table.write_excel(path := tmp_path / "logs.xlsx")
    logs = read_logs(path, one_step=True)
    assert (logs.observations.numbers[0, 0], logs.rewards[0]) == (np.float32(1.234), 0.5)


def test_an_unnamed_index_above_a_row_with_gaps(saved):
    logs = read_logs(saved(",obs_0,obs_1,action\n0,,,a\n1,2,3,b\n2,4,5,a\n"), one_step=True)
    assert logs.actions.tolist() == [0, 1, 0]
