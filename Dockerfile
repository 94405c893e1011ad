FROM python:3.12.11-slim-bookworm AS build
# hadolint ignore=DL3008,DL3009
RUN apt-get update && apt-get install --yes --no-install-recommends binutils
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY models models
COPY openapi_examples openapi_examples
COPY deploy/build.sh deploy/entrypoint.sh deploy/healthy.py deploy/
RUN deploy/build.sh /opt/nextbest

FROM python:3.12.11-slim-bookworm
COPY --from=build /opt/nextbest /opt/nextbest
# A named volume takes this folder's mode, so any user can keep an audit trail in it.
RUN mkdir --mode 1777 /audit
ENV PATH=/opt/nextbest/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    NEXTBEST_HOST=0.0.0.0
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "/opt/nextbest/healthy.py"]
ENTRYPOINT ["/opt/nextbest/entrypoint.sh"]
CMD ["nextbest", "serve"]
