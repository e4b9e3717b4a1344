# An image with `ireerun serve` and the CPU drivers. Build it from the top of the repository:
#
#   docker build --file deploy/Dockerfile --tag ireerun .
#   docker run --read-only --publish 127.0.0.1:8000:8000 --volume "$PWD/models:/mnt/models:ro" ireerun
#
# The sandbox needs a kernel with Landlock. For a GPU, change the second image to one with the vendor's runtime library.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /ireerun ./cmd/ireerun

# The drivers load native code through the C library, so the image cannot be empty.
FROM debian:bookworm-slim
COPY --from=build /ireerun /usr/local/bin/ireerun
USER 65532:65532
EXPOSE 8000 8001
ENTRYPOINT ["ireerun", "serve", "--sandbox", "--zero_memory", "--http=:8000", "--grpc=:8001"]
CMD ["--model_dir=/mnt/models"]
