# Comments on each pull request that changes agent.yaml, and fails if the change is rejected.
#
# Copy this file to .github/workflows/. The repository needs:
#   agent.yaml, policy.yaml    the config under review, and the rules that it must keep
#   traces/                    .agentlog recordings of the config that is served today
#   variable LDAI_SOURCE       where pip finds ldai: git+https://HOST/OWNER/ldai@COMMIT
#   secret OPENAI_API_KEY
name: ldai

on:
  pull_request:
    paths: [agent.yaml]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ldai-${{ github.ref }}
  cancel-in-progress: true

jobs:
  diagnose:
    # A pull request from a fork gets no secrets, and may not comment.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"

      - name: Install ldai
        env:
          LDAI_SOURCE: ${{ vars.LDAI_SOURCE }}
        run: pip install "ldai-shadow[openai] @ $LDAI_SOURCE"

      - name: Replay the change, and find the cause of any regression
        id: diagnose
        env:
          # The checkout is the pull request merged into its base, which is the first parent.
          BASE: HEAD^1
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          ldai diagnose-pr --candidate-config agent.yaml --baseline-ref "$BASE" \
            --traces traces --policy policy.yaml --backend live --max-cost 5 \
            --out ldai-report.json --pr-comment ldai-comment.md

      - name: Post the comment, or update the earlier one
        id: comment
        if: ${{ !cancelled() && hashFiles('ldai-comment.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PR: ${{ github.event.pull_request.number }}
        run: |
          cat ldai-comment.md >>"$GITHUB_STEP_SUMMARY"
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.user.login == "github-actions[bot]" and (.body | startswith("<!-- ldai-diagnosis -->"))'
          id=$(gh api --paginate "$issues/$PR/comments" --jq ".[] | select($ours) | .id" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@ldai-comment.md
          else
            gh api --silent "$issues/$PR/comments" --field body=@ldai-comment.md
          fi

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ldai-report
          path: ldai-report.json
          if-no-files-found: ignore
