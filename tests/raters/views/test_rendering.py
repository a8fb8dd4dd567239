from django.utils import translation

from tests.support.rater_client import RaterClient


def test_rater_pages_use_the_studys_language(make_study):
    html = RaterClient(make_study(rating={"language": "ar", "min_scale": 1.5})).get_page_html()

    assert '<html lang="ar" dir="rtl">' in html
    assert 'data-min-scale="1.5"' in html
    assert translation.get_language() == "en"
