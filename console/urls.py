from django.urls import path, re_path

from console.views import accounts as account_views
from console.views import backups, preview, results, tuning
from console.views import datasets as dataset_views
from console.views import jobs as job_views
from console.views import pairs as pair_views
from console.views import raters as rater_views
from console.views import studies as views
from console.views import study_form as designer
from console.views import uploads as upload_views
from raters.urls import SIDE

urlpatterns = [
    path("", views.overview, name="overview"),
    path("log/", views.site_log, name="log"),
    path("accounts/", account_views.accounts, name="accounts"),
    path("accounts/<int:pk>/", account_views.account, name="account"),
    path("password/", account_views.password, name="password"),
    path("new-study/", designer.new_study, name="new-study"),
    path("previews/<int:pk>/", designer.preview, name="pair-preview"),
    path("studies/<slug:slug>/", views.study_page, name="study"),
    path("studies/<slug:slug>/act", views.act, name="act"),
    path("studies/<slug:slug>/change/", designer.change_study, name="change-study"),
    path("studies/<slug:slug>/study.toml", designer.study_file, name="study-file"),
    path("studies/<slug:slug>/delete/", views.delete, name="delete-study"),
    path("studies/<slug:slug>/pairs/", pair_views.pairs, name="pairs"),
    path("studies/<slug:slug>/references/<int:pk>.png", pair_views.reference, name="reference"),
    path("studies/<slug:slug>/invitations.csv", rater_views.invitations, name="invitations"),
    path("studies/<slug:slug>/raters/", rater_views.raters, name="raters"),
    path("studies/<slug:slug>/raters/payments.csv", rater_views.payments, name="payments"),
    path("studies/<slug:slug>/raters/<slug:pseudonym>/", rater_views.rater_page, name="rater"),
    path("studies/<slug:slug>/raters/<slug:pseudonym>/act", rater_views.act_on_rater, name="act-on-rater"),
    path("jobs/<int:pk>/act", job_views.act_on_job, name="act-on-job"),
    path("datasets/", dataset_views.datasets, name="datasets"),
    path("datasets/add/catalogue/", dataset_views.catalogue, name="catalogue"),
    path("datasets/add/checkpoint/", dataset_views.checkpoint, name="checkpoint"),
    path("datasets/add/photographs/", dataset_views.train, name="train"),
    path("datasets/training/<int:pk>/", dataset_views.training, name="training"),
    path("datasets/<str:name>/", dataset_views.dataset, name="dataset"),
    path("datasets/<str:name>/delete", dataset_views.delete_dataset, name="delete-dataset"),
    re_path(r"^(?P<key>samples/[0-9a-f]{32}\.png)$", dataset_views.sample, name="sample"),
    path("pictures/", upload_views.pictures, name="pictures"),
    path("pictures/<slug:name>/", upload_views.upload, name="upload"),
    path("pictures/<slug:name>/delete", upload_views.delete_upload, name="delete-upload"),
    path("planner/", results.planner, name="planner"),
    path("studies/<slug:slug>/results/", results.results, name="results"),
    path("studies/<slug:slug>/export/", results.downloads, name="downloads"),
    path("studies/<slug:slug>/export/<str:name>", results.download, name="download"),
    path("studies/<slug:slug>/stimuli/<int:pk>.png", results.stimulus, name="stimulus"),
    path("import/", backups.import_page, name="import"),
    path("studies/<slug:slug>/study.zip", backups.packed, name="packed"),
    path("searches/photographs/", tuning.start, {"photos": True}, name="tune-photos"),
    path("searches/table/", tuning.start, {"photos": False}, name="tune-table"),
    path("searches/<int:pk>/", tuning.search, name="tuning"),
    path("searches/<int:pk>/<str:name>", tuning.download, name="tuning-file"),
    path("studies/<slug:slug>/preview/", preview.enter, name="preview"),
    path("studies/<slug:slug>/preview/rate/", preview.rate, name="preview-rate"),
    path("studies/<slug:slug>/preview/rate/upcoming", preview.upcoming, name="preview-upcoming"),
    re_path(
        r"^studies/(?P<slug>[-\w]+)/preview/rate/(?P<trial>[-\w:.]+)" + SIDE, preview.picture, name="preview-picture"
    ),
]
