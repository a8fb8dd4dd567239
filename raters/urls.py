from django.urls import path, re_path

from raters.views import api, entry, rating

RATER_PATH_PATTERN = r"^r/(?P<token>[0-9a-f]+)/"
IMAGE_PATH_PATTERN = r"/(?P<side>left|right|reference[23]?)\.png$"

urlpatterns = [
    re_path(RATER_PATH_PATTERN + "vote$", api.post_vote, name="vote"),
    re_path(RATER_PATH_PATTERN + r"(?P<trial>[0-9a-f]+)" + IMAGE_PATH_PATTERN, api.serve_trial_image, name="picture"),
    re_path(RATER_PATH_PATTERN + "$", rating.show_rating_page, name="rate"),
    re_path(RATER_PATH_PATTERN + "upcoming$", api.list_upcoming_trials, name="upcoming"),
    re_path(RATER_PATH_PATTERN + "more$", rating.request_next_block, name="more"),
    path("s/<slug:key>/", entry.enter_study, name="enter"),
    re_path(r"^s/(?P<key>[0-9a-f]+)/(?P<outcome>no_consent|incompatible_device)/$", entry.leave_study, name="leave"),
]
