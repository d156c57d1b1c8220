version: v2
lint:
  # The stricter sets would rename fields that Agones clients rely on.
  use: [MINIMAL]
