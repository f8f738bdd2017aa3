"""Calls through vendors' SDKs: dummy keys, an explicit endpoint, and no retries."""

import anthropic
import boto3
import botocore.config
import confluent_kafka
import elasticsearch
import github
import kubernetes
import openai
import simple_salesforce
import slack_sdk
import stripe
from azure.storage.blob import BlobClient
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

_CHAT = {"model": "default", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}


def _aws(job):
    limits = {"connect_timeout": job.timeout, "read_timeout": job.timeout}
    config = botocore.config.Config(retries={"total_max_attempts": 1}, **limits)
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    return boto3.client(job.client, "us-east-1", endpoint_url=job.url, config=config, **keys)


def call_s3(job):
    _aws(job).put_object(Bucket="receipts", Key="1.pdf", Body=b"")


def call_kinesis(job):
    _aws(job).put_record(StreamName="orders", Data=b"1", PartitionKey="1")


def call_dynamodb(job):
    _aws(job).update_item(TableName="orders", Key={"id": {"S": "1"}})


def call_bigquery(job):
    client = bigquery.Client(
        "shop", AnonymousCredentials(), client_options={"api_endpoint": job.url}
    )
    client.insert_rows_json("shop.sales.orders", [{"id": 1}], retry=None, timeout=job.timeout)


def call_azure(job):
    limits = {"retry_total": 0, "connection_timeout": job.timeout, "read_timeout": job.timeout}
    BlobClient(f"{job.url}/shop", "receipts", "1.pdf", **limits).upload_blob(b"1", overwrite=True)


def call_kubernetes(job):
    settings = kubernetes.client.Configuration(host=job.url)
    settings.retries = False
    api = kubernetes.client.CoreV1Api(kubernetes.client.ApiClient(settings))
    api.create_namespaced_config_map("shop", {"metadata": {"name": "prices"}})


def call_elasticsearch(job):
    client = elasticsearch.Elasticsearch(job.url, max_retries=0, request_timeout=job.timeout)
    client.index(index="orders", document={"total": 1})


def call_openai(job):
    client = openai.OpenAI(api_key="dummy", base_url=job.url, max_retries=0, timeout=job.timeout)
    client.chat.completions.create(**_CHAT)


def call_anthropic(job):
    client = anthropic.Anthropic(api_key="dummy", base_url=job.url, max_retries=0)
    client.messages.create(timeout=job.timeout, **_CHAT)


def call_stripe(job):
    stripe.api_key, stripe.api_base, stripe.max_network_retries = "dummy", job.url, 0
    stripe.default_http_client = stripe.RequestsClient(timeout=job.timeout)
    stripe.PaymentIntent.create(amount=1200, currency="usd")


def call_slack(job):
    client = slack_sdk.WebClient("dummy", base_url=f"{job.url}/api/", retry_handlers=[])
    client.chat_postMessage(channel="orders", text="Shipped")


def call_github(job):
    client = github.Github(base_url=job.url, retry=None, lazy=True)
    client.get_repo("shop/site").create_issue("Restock")


def call_salesforce(job):
    client = simple_salesforce.SFType("Account", "dummy", "127.0.0.1")
    client.base_url = f"{job.url}/services/data/v59.0/sobjects/Account/"
    client.create({"Name": "Acme"})


def call_kafka(job):
    settings = {"bootstrap.servers": f"127.0.0.1:{job.port}", "log_level": 0}
    producer = confluent_kafka.Producer(settings | {"queue.buffering.max.messages": 1})
    exec(
        compile(job.argument, "/app/publish.py", "exec"),
        {"producer": producer} | vars(confluent_kafka),
    )
