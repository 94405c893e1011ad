FROM python:3.12-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY models models
COPY openapi_examples openapi_examples
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home nextbest

USER nextbest
WORKDIR /home/nextbest
ENV NEXTBEST_HOST=0.0.0.0
EXPOSE 8000
CMD ["nextbest", "serve"]
