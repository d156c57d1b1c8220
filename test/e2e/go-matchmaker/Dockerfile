FROM golang:1.26 AS build
WORKDIR /src
COPY main.go .
RUN go mod init matchmaker && go mod tidy && CGO_ENABLED=0 go build -o /matchmaker .

FROM scratch
COPY --from=build /matchmaker /matchmaker
USER 1000
ENTRYPOINT ["/matchmaker"]
