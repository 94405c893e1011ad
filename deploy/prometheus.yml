global:
  scrape_interval: 10s

scrape_configs:
  - job_name: nextbest
    # Each replica by itself: through nginx, every scrape would meet another.
    dns_sd_configs:
      - names: [nextbest]
        type: A
        port: 8000
        refresh_interval: 10s
    authorization:
      credentials_file: /tmp/nextbest-key
