"""The pages that manage staff accounts and passwords."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from console.forms.accounts import AccountForm, OwnPasswordForm, ResetPasswordForm
from console.permissions import Actor, Role
from console.services import accounts
from console.views.decorators import admin_view


@admin_view
def list_accounts(request: HttpRequest) -> HttpResponse:
    form = AccountForm(request.POST or None)
    if form.is_valid():
        data, actor = form.cleaned_data, Actor.from_user(request.user)
        user = accounts.create_account(actor, data["username"], data["password1"], Role(data["role"]))
        hint = "" if user.is_superuser else " Add them to a study under Researchers, on its overview."
        messages.success(request, f"Added {user.username}.{hint}")
        return redirect("accounts")
    users = User.objects.annotate(study_count=Count("studies")).order_by("-is_active", "username")
    rows = [(user, Role.from_user(user)) for user in users]
    return render(request, "accounts/list.html", {"form": form, "rows": rows})


@admin_view
def edit_account(request: HttpRequest, pk: int) -> HttpResponse:
    user, actor = get_object_or_404(User, pk=pk), Actor.from_user(request.user)
    if request.POST.get("role") in Role.values:
        accounts.set_role(actor, user, Role(request.POST["role"]))
        messages.success(request, f"Saved the role of {user.username}.")
        return redirect("accounts")
    if user == request.user:
        return redirect("password")
    form = ResetPasswordForm(user, request.POST or None)
    if form.is_valid():
        accounts.reset_password(actor, user, form.cleaned_data["new_password1"])
        messages.success(request, f"Set the password of {user.username}, who is now signed out everywhere.")
        return redirect("accounts")
    context = {"account": user, "role": Role.from_user(user), "role_choices": Role.choices, "form": form}
    return render(request, "accounts/account.html", context)


@login_required
@never_cache
def change_password(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    form = OwnPasswordForm(request.user, request.POST or None)
    if form.is_valid():
        accounts.change_own_password(Actor.from_user(request.user), form.cleaned_data["new_password1"])
        update_session_auth_hash(request, request.user)
        messages.success(request, "Your password has been changed.")
        return redirect("overview")
    return render(request, "accounts/password.html", {"form": form})
