"""Databricks' and AWS's clients, and Vertex AI's documented JSON."""

import json

import pytest

from tests.protocols.conftest import events

VERTEX = "/v1/projects/acme/locations/us-central1/endpoints"


def sagemaker(site, token=None):
    import boto3
    from botocore.config import Config

    return boto3.Session(token or site.token, "unused", region_name="us-east-1").client(
        "sagemaker-runtime", endpoint_url=site.url, config=Config(retries={"total_max_attempts": 1})
    )


def databricks(site, token=None):
    from databricks.sdk import WorkspaceClient

    return WorkspaceClient(host=site.url, token=token or site.token, auth_type="pat").serving_endpoints


def parts(answer):
    return (event["PayloadPart"]["Bytes"] for event in answer["Body"])


@pytest.mark.parametrize(
    ("body", "instances"),
    [
        ({"dataframe_split": {"columns": ["a", "b"], "data": [[1, "x"]], "index": [7]}}, [{"a": 1, "b": "x"}]),
        ({"dataframe_split": {"columns": [0, 1], "data": [[1, 2]]}}, [[1, 2]]),
        ({"dataframe_records": [{"a": 1}, {"a": None}]}, [{"a": 1}, {"a": None}]),
        ({"instances": [[1], [2]]}, [[1], [2]]),
        ({"inputs": {"a": [1, 2], "b": [[3], [4]]}}, [{"a": 1, "b": [3]}, {"a": 2, "b": [4]}]),
        ({"inputs": {"question": "why", "top": [1]}}, [{"question": "why", "top": [1]}]),
        ({"inputs": "text", "params": {"k": 2}}, [{"got": "text", "k": 2}]),
    ],
)
def test_mlflows_bodies_become_instances(site, body, instances):
    assert site.http.post(f"/endpoints/{site.need('echo')}/invocations", json=body).json() == {"predictions": instances}


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"instances": [1], "inputs": [1]}, 400, "instances and inputs"),
        ({"dataframe_split": {"columns": ["a", "b"], "data": [[1]]}}, 400, "1 values for 2 columns"),
        ({"dataframe_split": [[1]]}, 400, '"columns"'),
        ({"dataframe_records": [[1]]}, 400, "list of objects"),
        ({"inputs": {"a": [1, 2], "b": [1]}}, 400, "equally long"),
        ({"dataframe_records": [{}] * 1025}, 413, "1,024"),
        ({"instances": [1], "params": [1]}, 400, "must be an object"),
    ],
)
def test_a_wrong_body_is_explained_in_mlflows_shape(site, body, status, words):
    response = site.http.post(f"/serving-endpoints/{site.need('echo')}/invocations", json=body)
    assert (response.status_code, response.json()["error_code"]) == (status, "BAD_REQUEST")
    assert words in response.json()["message"]


@pytest.mark.slow
def test_databricks_client(site, caplog):
    from databricks.sdk import errors
    from databricks.sdk.service.serving import ChatMessage, ChatMessageRole, DataframeSplitInput

    query = databricks(site).query
    answer = query(site.need("echo"), dataframe_split=DataframeSplitInput(columns=["a"], data=[[1], [2]]))
    assert (answer.predictions, answer.served_model_name) == ([{"a": 1}, {"a": 2}], "echo")
    assert query("echo", dataframe_records=[{"a": 1}]).predictions == [{"a": 1}]
    assert query(site.need("arrays"), input=["long"]).data[0].embedding == [3, 4, 0]
    messages = [ChatMessage(content="/temperature", role=ChatMessageRole.USER)]
    chat = query(site.need("talker"), messages=messages, extra_params={"temperature": "0.5"})
    assert (chat.choices[0].message.content, chat.usage.total_tokens) == ("user: 0.5 ", 2)
    assert query("talker", prompt="a b c", max_tokens=2).choices[0].text == "a b "
    assert not caplog.records
    with pytest.raises(errors.BadRequest, match="no good"):
        query("talker", inputs=["/refuse"])
    with pytest.raises(errors.ResourceDoesNotExist, match="no endpoint 'other'"):
        query("other", inputs=[1])
    with pytest.raises(errors.Unauthenticated):
        databricks(site, "wrong").query("echo", inputs=[1])


def test_boto3_invokes_with_json_and_csv(site):
    def invoke(body, content_type):
        answer = client.invoke_endpoint(EndpointName=site.need("echo"), Body=body, ContentType=content_type)
        return json.load(answer["Body"])["predictions"]

    client = sagemaker(site)
    assert invoke('{"instances": [[1, 2]]}', "application/json") == [[1, 2]]
    assert invoke("0,1\n2.5,3", "text/csv") == [[0, 1], [2.5, 3]]
    assert invoke("good\nbad", "text/csv") == ["good", "bad"]
    assert invoke("word\nbad", "text/csv; header=present") == [{"word": "bad"}]


def test_boto3_raises_its_own_errors(site):
    client, body = sagemaker(site), '{"instances": [1], "parameters": {"fail": "model"}}'
    with pytest.raises(client.exceptions.ModelError, match="no good") as raised:
        client.invoke_endpoint(EndpointName=site.need("echo"), Body=body)
    assert raised.value.response["OriginalStatusCode"] == 500
    with pytest.raises(client.exceptions.ValidationError, match="no endpoint"):
        client.invoke_endpoint(EndpointName="other", Body=body)
    with pytest.raises(client.exceptions.ClientError, match=r"UnrecognizedClientException.*access key id"):
        sagemaker(site, "AKIAWRONG").invoke_endpoint(EndpointName="echo", Body=body)


def test_boto3s_response_stream(site):
    from botocore.exceptions import EventStreamError

    def invoke(name, body):
        return parts(client.invoke_endpoint_with_response_stream(EndpointName=site.need(name), Body=json.dumps(body)))

    client = sagemaker(site)
    arriving = invoke("talker", {"inputs": "one /wait=boto two /fail"})
    assert next(arriving) == b'data: {"chunk":"one "}\n\n'
    site.stack.open("boto")
    assert b"two" in next(arriving)
    with pytest.raises(EventStreamError, match=r"ModelStreamError.*it broke"):
        next(arriving)
    assert list(invoke("talker", {"prompt": "a", "stream": True}))[-1] == b"data: [DONE]\n\n"
    assert list(invoke("echo", {"instances": [1, 2]})) == [b'{"predictions":[1,2]}']
    seen = json.loads(b"".join(invoke("mirror", "anything")))
    assert (seen["path"], seen["body"], site.token in seen["headers"]) == ("/invocations", '"anything"', False)


def test_vertex_predict(site):
    path = f"{VERTEX}/{site.need('echo')}:predict"
    answer = site.http.post(path, json={"instances": [{"b64": "AA=="}], "parameters": {"k": 1}}).json()
    assert (answer["predictions"], answer["deployedModelId"]) == ([{"got": {"b64": "AA=="}, "k": 1}], "echo")
    error = site.http.post(path, json={"instances": []}).json()["error"]
    assert (error["code"], error["status"], "at least one" in error["message"]) == (400, "INVALID_ARGUMENT", True)
    assert site.http.post(f"{VERTEX}/other:predict", json={}).json()["error"]["status"] == "NOT_FOUND"


def test_vertex_streams(site):
    path = f"{VERTEX}/{site.need('talker')}:streamRawPredict"
    with site.http.stream("POST", path, json={"instances": ["one /wait=vertex two /fail"]}) as response:
        arriving = events(response)
        assert next(arriving) == {"chunk": "one "}
        site.stack.open("vertex")
        second, last = arriving
    assert (second, last["error"]["status"]) == ({"chunk": "two "}, "INTERNAL")
    assert site.http.post(path, json={"instances": ["/refuse"]}).json()["error"]["status"] == "INVALID_ARGUMENT"
    assert site.http.post(f"{VERTEX}/{site.need('mirror')}:streamRawPredict").json()["path"] == "/predict"


def test_records_are_put_in_the_order_of_the_first(site):
    body = {"dataframe_records": [{"a": 1, "b": 2}, {"c": 5, "b": 4, "a": 3}]}
    rows = site.http.post(f"/endpoints/{site.need('echo')}/invocations", json=body).json()["predictions"]
    assert list(rows[1].items()) == [("a", 3), ("b", 4), ("c", 5)]
