global:
  scrape_interval: 10s

scrape_configs:
  - job_name: nextbest
    # Scrape each replica directly. Through nginx, successive scrapes would reach different ones.
    dns_sd_configs:
      - names: [nextbest]
        type: A
        port: 8000
        refresh_interval: 10s
    authorization:
      credentials_file: /tmp/nextbest-key
