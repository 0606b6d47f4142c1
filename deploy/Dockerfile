# docker build -f deploy/Dockerfile -t streamd .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/streamd ./cmd/streamd && mkdir /out/state

FROM gcr.io/distroless/static:nonroot
COPY --from=build /out/streamd /usr/local/bin/streamd
COPY --from=build --chown=nonroot:nonroot /out/state /var/lib/streamd
WORKDIR /var/lib/streamd
ENTRYPOINT ["streamd"]
