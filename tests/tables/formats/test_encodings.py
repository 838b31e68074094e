"""Text in the code pages that spreadsheets and older systems save."""

import pytest

from rarecast import DataError, read_table
from tests.seams import set_limits

WORDS = [
    ("cp1252", "£4.20 £1,900"),
    ("cp1252", "5€ Crème Größe"),
    ("cp1252", "Año"),
    ("cp1252", "Muñoz España"),
    ("cp1252", "Master\u2019s"),
    ("cp1252", "Women\u2019s Men\u2019s"),
    ("cp1252", "Don\u2019t"),
    ("cp1252", "Peña"),
    ("cp1252", "Città"),
    ("mac_roman", "München Köln Düsseldorf Straße"),
    ("cp850", "Größe Gebühr Überweisung Rücklage"),
    ("cp1250", "Łódź Częstochowa Białystok Gdańsk"),
    ("cp1250", "Felhőszakadás tűzkár csőtörés viharkár"),
    ("cp1250", "Přerov Děčín Třebíč Budějovice"),
    ("cp1251", "муж жен дом нет"),
    ("cp1251", "Москва Санкт-Петербург Казань"),
    ("cp1253", "άνδρας γυναίκα δάνειο κάρτα"),
    ("cp1254", "İstanbul Şanlıurfa Muğla Eskişehir"),  # noqa: RUF001
    ("cp1255", "ירושלים חיפה אילת נתניה"),
    ("cp1256", "القاهرة الرياض بغداد دمشق"),
    ("shift_jis", "東京都 大阪府 ソフトウェア 表示"),
    ("shift_jis", "男 女"),
    ("gb18030", "北京 上海 广州 深圳 €"),
    ("cp949", "서울 부산 인천 대구"),
]


@pytest.mark.parametrize(("encoding", "words"), WORDS, ids=range(len(WORDS)))
def test_a_code_page_is_detected_and_reported(write, streamed, codes, encoding, words):
    cells = words.split() * 3
    path = write(("n;place\n" + "".join(f"7;{cell}\n" for cell in cells)).encode(encoding))
    assert streamed(path, types={"place": "category"})["place"].to_list() == cells
    assert codes(path, types={"place": "category"}) == ["encoding-guessed"]


@pytest.mark.parametrize(("ascii_rows", "block"), [(300, 64), (60_000, 2**15)])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_few_late_accents_are_read(write, monkeypatch, encoding, ascii_rows, block):
    set_limits(monkeypatch, csv_block_bytes=block)
    path = write(("n;city\n" + "7;London\n" * ascii_rows + "7;Zürich\n").encode(encoding))
    assert read_table(path)["city"][-1] == "Zürich"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_needs_no_finding(write, codes, encoding):
    path = write("名前,n\n東京,1\nKöln,2\n".encode(encoding))
    assert read_table(path).to_dict(as_series=False) == {"名前": ["東京", "Köln"], "n": [1, 2]}
    assert codes(path) == []


@pytest.mark.parametrize("cell", ["a+AOkA6QDp-b", "~{ab~}"])
def test_ascii_that_looks_like_an_escape_is_left_alone(read, cell):
    assert read(f"key,n\n{cell},1\n")["key"] == [cell]


def test_a_character_across_two_blocks_is_not_damage(read, monkeypatch):
    block = 2**15
    set_limits(monkeypatch, csv_block_bytes=block)
    start = "n,w\n" + "1,a\n" * 40_000 + "2,"  # longer than the head that gives the layout
    word = "語" * (block // 2)  # which starts at the end of one block, and fills the next
    for bytes_left in range(4):
        padding = "a" * (-(len(start) + bytes_left) % block)
        assert read(f"{start}{padding}{word}\n")["w"][-1] == padding + word


@pytest.mark.parametrize(("first", "rows"), [("Köln", 1), ("Köln", 30), ("Köln", 60_000)])
def test_a_file_that_is_partly_utf8_is_refused_with_its_line(write, first, rows):
    path = write(("n,city\n" + f"1,{first}\n" * rows).encode() + b"2,Besan\xe7on\n")
    with pytest.raises(
        DataError, match=f"line {rows + 2}: the text is not valid utf-8.*--encoding"
    ):
        read_table(path)
    assert read_table(path, encoding="cp1252")["city"][-1] == "Besançon"


@pytest.mark.parametrize("cell", ["{}\xa0474,68 €", "{}\xa0474,68\xa0€", "South{}\xa0", "£{}\xa0€"])
def test_the_signs_of_amounts_are_not_taken_for_letters(write, cell):
    text = "id;amount\n" + "".join(f"{n};{cell.format(n)}\n" for n in range(1, 40))
    assert read_table(write(text.encode("cp1252"))).equals(read_table(write(text.encode())))
