# The tickets are made up, and model-labelled.
cases:
  - data: labelled.csv
    name: "{{subject}}"
    expect:
      - {label: "{{team}}", field: team}
