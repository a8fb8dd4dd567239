import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile

from studies.models import Study
from tests.support.rater_client import read_body
from tests.support.transfers import POPULATED_STUDY_OPTIONS, export_texts, simulate_raters


def test_a_downloaded_pack_is_imported_through_the_form(make_study, admin_client):
    simulate_raters(study := make_study(**POPULATED_STUDY_OPTIONS))
    export_page = admin_client.get(f"/studies/{study.slug}/export/").text
    pack_form = export_page.partition(f'action="/studies/{study.slug}/study.zip"')[2].partition("</form>")[0]
    assert 'name="platform_ids"' in pack_form
    pack = read_body(admin_client.get(f"/studies/{study.slug}/study.zip"))

    def upload_pack(content, slug=""):
        data = {"file": SimpleUploadedFile("a.zip", content), "slug": slug}
        return admin_client.post("/import/", data, follow=True, headers={"X-Upload": "1"})

    response = upload_pack(pack)
    assert "is taken here" in response.text
    assert list(response.context["form"].errors) == ["slug"]
    assert "a.zip is neither a directory nor a complete zip file" in upload_pack(pack[:-30], "copy").text
    assert Study.objects.count() == 1
    redirect_path = upload_pack(pack, "copy").request["PATH_INFO"]
    assert "Imported copy, with 16 pairs and 26 answers" in admin_client.get(redirect_path).text
    assert export_texts("copy")["votes.csv"] == export_texts(study.slug)["votes.csv"]


@pytest.mark.parametrize(("is_admin", "expected_status"), [(False, 302), (True, 200)])
def test_only_an_admin_packs_a_sealed_study(make_study, client, is_admin, expected_status):
    study = make_study(sealed=True)
    client.force_login(user := User.objects.create(username="someone", is_superuser=is_admin))
    study.members.add(user)

    response = client.get(f"/studies/{study.slug}/study.zip")

    assert response.status_code == expected_status
    assert read_body(response).startswith(b"PK") == is_admin
