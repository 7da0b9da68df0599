# docker build -t egressd .                        the proxy
# docker build -t egressd-audit --target audit .   only the static audit, for a guest
#
# BASE is Debian 12 or later, or Ubuntu 24.04 or later. The images get their libraries from it, and
# have no shell.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/install-packages scripts/
RUN scripts/install-packages build image
COPY . .
RUN cmake -B build -G Ninja && cmake --build build --parallel "$(nproc)" \
    && cmake --install build --strip --prefix /usr \
    && scripts/gather-image /image

FROM scratch AS audit
COPY --from=build /usr/bin/egressd-audit /egressd-audit
USER 65532:65532
ENTRYPOINT ["/egressd-audit"]

FROM scratch AS proxy
COPY --from=build /image/root /
COPY --from=build --chown=65532:65532 /image/state /var/lib/
ENV PATH=/usr/bin XDG_STATE_HOME=/var/lib
USER 65532:65532
EXPOSE 3128
HEALTHCHECK --interval=5s --timeout=3s CMD ["egressd", "health"]
ENTRYPOINT ["egressd"]
CMD ["serve", "-c", "/etc/egressd/egressd.toml"]
