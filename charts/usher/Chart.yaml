apiVersion: v2
name: usher
description: A game-server allocator for Kubernetes, and a drop-in for the Agones allocator
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [agones, allocator, game-servers, grpc]
