# For those who have a container engine; `make image` needs none.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /nolinger ./cmd/nolinger

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /nolinger /usr/bin/nolinger
COPY LICENSE /usr/share/licenses/nolinger/
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["/usr/bin/nolinger"]
