from stoker.cli.main import app

app(prog_name="stoker")
