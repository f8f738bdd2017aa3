apiVersion: v2
name: exception-router
description: Routes workflow failures from Kafka. Bring your own Kafka, and PostgreSQL for replicas.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
