from django.urls import path

from dashboard.pages.alerts import choices, delivery, incidents

urlpatterns = [
    path("incidents/", incidents.listing, name="incidents"),
    path("incidents/table/", incidents.table, name="incidents_table"),
    path("incidents/<int:incident_id>/", incidents.incident, name="incident"),
    path("incidents/<int:incident_id>/acknowledge/", incidents.acknowledge, name="acknowledge"),
    path("incidents/<int:incident_id>/silence/", incidents.silence, name="silence_incident"),
    path("runs/<name>/alerts/panel/", incidents.run_panel, name="run_incidents_panel"),
    path("runs/<name>/alerts/silence/", incidents.silence_run, name="silence_run"),
    path("runs/<name>/alerts/choice/", choices.choose_run, name="choose_run"),
    path("alerts/choices/", choices.choices, name="alert_choices"),
    path("alerts/messages/", delivery.outbox, name="messages"),
    path("alerts/messages/discard/", delivery.discard, name="discard_messages"),
    path("alerts/delivery/", delivery.delivery_page, name="alert_delivery"),
    path("alerts/delivery/test/", delivery.test_mail, name="test_mail"),
    path("alerts/delivery/reminders/", delivery.set_reminders, name="set_reminders"),
    path("alerts/channels/", delivery.add_channel, name="add_channel"),
    path("alerts/channels/<int:channel_id>/test/", delivery.test_channel, name="test_channel"),
    path(
        "alerts/channels/<int:channel_id>/remove/", delivery.remove_channel, name="remove_channel"
    ),
]
