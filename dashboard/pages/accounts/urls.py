from django.urls import path

from dashboard.pages.accounts import account, sign_in, tokens, users

urlpatterns = [
    path("sign-in/", sign_in.sign_in, name="sign_in"),
    path("sign-in/forgot/", sign_in.forgot, name="forgot_password"),
    path("sign-in/password/<slug:secret>/", sign_in.choose_password, name="choose_password"),
    path("sign-in/<slug:secret>/", sign_in.by_link, name="sign_in_link"),
    path("sign-out/", sign_in.sign_out, name="sign_out"),
    path("welcome/", account.welcome, name="welcome"),
    path("account/", account.account, name="account"),
    path("account/address/", account.set_address, name="set_address"),
    path("account/password/", account.set_password, name="set_password"),
    path("account/tokens/", tokens.create_token, name="create_token"),
    path("account/tokens/<int:token_id>/revoke/", tokens.revoke_token, name="revoke_token"),
    path("users/", users.listing, name="users"),
    path("users/<name>/", users.user, name="user"),
    path("users/<name>/invite/", users.invite, name="invite_user"),
    path("users/<name>/email/", users.latest_email, name="user_latest_email"),
    path("users/<name>/link/", users.make_link, name="make_link"),
    path("users/<name>/remove/", users.remove, name="remove_user"),
    path("users/<name>/grants/", users.grant, name="grant"),
    path("users/<name>/grants/<int:grant_id>/withdraw/", users.withdraw, name="withdraw_grant"),
    path(
        "users/<name>/tokens/<int:token_id>/revoke/", users.revoke_token, name="revoke_user_token"
    ),
]
