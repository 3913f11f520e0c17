name: kubestage
description: Runs kubestage scenarios, and publishes their reports.

inputs:
  scenarios:
    description: Scenario files or folders, one on each line. With none, the bundled suite runs.
    default: ""
  options:
    description: More options of `kubestage run`, one on each line, such as `--tag=smoke`.
    default: --strict
  reports:
    description: The folder for the reports, and the name of the artifact that holds them.
    default: kubestage-reports

runs:
  using: composite
  steps:
    - name: Install kubestage
      shell: bash
      env:
        # In a composite action, `github.action_repository` has a value only under `env`.
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
      run: '"$GITHUB_ACTION_PATH/.github/action/install.sh"'
    - name: Run the scenarios
      shell: bash
      env:
        SCENARIOS: ${{ inputs.scenarios }}
        OPTIONS: ${{ inputs.options }}
        REPORTS: ${{ inputs.reports }}
      run: '"$GITHUB_ACTION_PATH/.github/action/run.sh"'
    - name: Publish the reports
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.reports }}
        path: ${{ inputs.reports }}
