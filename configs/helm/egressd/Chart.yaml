apiVersion: v2
name: egressd
description: An egress proxy that is the only way out for sandbox pods
type: application
version: 0.1.0
appVersion: 0.1.0
