"""The console has its own account pages, so what Django's admin logged moves into the product's log."""

from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

MOVE = """
    INSERT INTO studies_event (actor, text, at)
    SELECT username,
        CASE action_flag WHEN 1 THEN 'Added ' WHEN 2 THEN 'Changed ' ELSE 'Deleted ' END
            || object_repr || ' under Accounts. ' || change_message,
        action_time
    FROM django_admin_log JOIN auth_user ON auth_user.id = user_id ORDER BY django_admin_log.id
"""


def move_the_log(_: object, editor: BaseDatabaseSchemaEditor) -> None:
    if "django_admin_log" in editor.connection.introspection.table_names():
        editor.execute(MOVE)
        editor.execute("DROP TABLE django_admin_log")
        editor.execute("DELETE FROM django_migrations WHERE app = 'admin'")


class Migration(migrations.Migration):
    dependencies = [("studies", "0002_console")]
    operations = [migrations.RunPython(move_the_log)]
