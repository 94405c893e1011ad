name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: python:3.11-bookworm
      options: --privileged # For buildah.
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A test upgrades from the first release.
      - run: apt-get update && apt-get install --yes bzip2
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      NEXTBEST_API_KEYS: only-for-this-job
    steps:
      - uses: actions/checkout@v4
      - run: docker compose --profile metrics up --build --detach --wait
      - name: Call it through nginx
        run: |
          call() { curl --silent --fail --retry 5 --retry-all-errors "$@"; }
          key="Authorization: Bearer $NEXTBEST_API_KEYS"
          jq .value openapi_examples/recommend/a_smoker.json >person.json
          call -H "$key" -d @person.json localhost:8000/recommend | jq -e '.risk_after < .risk_before'
          call -H "$key" -d '{}' localhost:8000/diagnose | jq -e '.action == "request"'
          test "$(curl -s -o /dev/null -w '%{http_code}' localhost:8000/models)" = 401
      - name: See that Prometheus scrapes both replicas
        run: |
          for _ in $(seq 30); do
            curl -s 'localhost:9090/api/v1/query?query=sum(up)' | jq -e '.data.result[0].value[1] == "2"' && exit
            sleep 2
          done
          exit 1
      - if: failure()
        run: docker compose logs
