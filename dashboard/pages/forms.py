from django.forms.renderers import TemplatesSetting


class SiteForms(TemplatesSetting):
    """Makes `{{ form }}` use the site's own markup."""

    form_template_name = "site/form.html"
    field_template_name = "site/field.html"
