global:
  scrape_interval: 30s
  evaluation_interval: 30s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: perdure
    authorization: { credentials_file: /run/secrets/api_token }
    # Compose answers a service's name with the address of each replica.
    dns_sd_configs:
      - { names: [worker, api], type: A, port: 8080 }
