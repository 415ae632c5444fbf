# Copy to .github/workflows/. Runs the pull request's suite against the base commit and against the pull request.
name: Regression suite
on: pull_request
permissions:
  contents: read
  id-token: write # to assume the role that may call the judge
env:
  STREAMPROC_STORE: sqlite:///${{ github.workspace }}/experiments.db
  SUITE: ${{ github.workspace }}/cases.csv
  TARGET: support_agent:answer_case
jobs:
  experiment:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge commit, whose first parent is the base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.JUDGE_ROLE_ARN }}
          aws-region: us-east-1
      - name: Install the application and streamproc
        run: pip install --requirement requirements.txt
      - name: Run the base commit
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          cd "$RUNNER_TEMP/base"
          streamproc experiment "$SUITE" --target "$TARGET" --prompt-version base
      - name: Run the pull request
        run: |
          exit_code=0
          streamproc experiment "$SUITE" --target "$TARGET" --prompt-version candidate --baseline base \
            --report "$GITHUB_STEP_SUMMARY" || exit_code=$?
          if [ "$exit_code" = 3 ]; then
            echo "::warning::The suite neither shows nor rules out a regression. See the job summary."
          else
            exit "$exit_code"
          fi
