services:
  nextbest:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      # Keeps the trained bundled models and the compiled kernels between starts.
      - home:/home/nextbest

volumes:
  home:
