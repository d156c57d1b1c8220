name: Release
on:
  push:
    tags: ['v*']
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-latest
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - run: >-
          npm run --silent release -- "$GITHUB_REF_NAME" --repository "${GITHUB_SERVER_URL#https://}/$GITHUB_REPOSITORY"
          --registry "ghcr.io/$GITHUB_REPOSITORY" >"$RUNNER_TEMP/notes.md"
      - run: git push origin "clients/go/$GITHUB_REF_NAME"
      - run: gh release create "$GITHUB_REF_NAME" release/* --notes-file "$RUNNER_TEMP/notes.md"
