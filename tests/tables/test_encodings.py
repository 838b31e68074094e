"""Text in the code pages that spreadsheets and older systems save."""

import pytest

from rarecast import DataError, DataWarning, read_table

WORDS = [
    ("cp1252", "£4.20 £1,900"),
    ("cp1252", "Cost(£)"),
    ("cp1252", "5€ Crème Größe"),
    ("cp1252", "Año"),
    ("cp1252", "Muñoz España"),
    ("cp1252", "naïve"),
    ("cp1252", "Città Forlì"),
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
@pytest.mark.parametrize("ascii_rows", [0, 20_000])
def test_a_code_page_is_detected_and_reported(write, streamed, codes, encoding, words, ascii_rows):
    cells = ["London"] * ascii_rows + words.split() * 3
    path = write(("n;place\n" + "".join(f"7;{cell}\n" for cell in cells)).encode(encoding))
    assert streamed(path, types={"place": "category"})["place"].to_list() == cells
    assert codes(path, types={"place": "category"}) == ["encoding-guessed"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_needs_no_finding(write, codes, encoding):
    path = write("名前,n\n東京,1\nKöln,2\n".encode(encoding))
    assert read_table(path).to_dict(as_series=False) == {"名前": ["東京", "Köln"], "n": [1, 2]}
    assert codes(path) == []


def test_a_character_across_two_blocks_is_not_damage(read, small_blocks):
    for shift in range(4):
        text = "n,w\n" + "1,a\n" * 40_000 + "2," + "a" * shift + "語" * 50 + "\n"
        assert read(text)["w"][-1].endswith("語" * 50)


def test_utf8_with_foreign_bytes_is_named_and_the_option_finds_the_line(write):
    path = write(("n,city\n" + "1,Köln\n" * 5).encode() + b"2,K\xf6ln\n")
    with pytest.warns(DataWarning, match='not wholly UTF-8.*"KÃ¶ln".*--encoding'):
        read_table(path)
    with pytest.raises(DataError, match="line 7: the text is not valid utf-8"):
        read_table(path, encoding="utf-8")
