# Frigate, detecting on a Coral USB Accelerator through `elkhorn gateway`. See README.md.
services:
  gateway:
    build:
      context: ../..
      dockerfile: examples/serving/Containerfile
      target: gateway
    command:
      - --device=usb
      # ZeroMQ has no key, so it is on a socket that only these two containers see.
      - --zmq=ipc:///sockets/detector
      # Frigate sends its own model file.
      - --allow-upload
      # A published port cannot reach the container's own loopback.
      - --http=0.0.0.0:32168
      - --drain-seconds=10
    environment:
      ELKHORN_TOKEN: ${ELKHORN_TOKEN:?put a key in .env, as README.md shows}
    ports:
      - 127.0.0.1:32168:32168
    volumes:
      - sockets:/sockets
      # The stick gets a new device node with its firmware, which `devices` would not follow.
      - /dev/bus/usb:/dev/bus/usb
    device_cgroup_rules:
      - c 189:* rmw
    group_add:
      - ${CORAL_GROUP_ID:-46}
    healthcheck:
      # The image has no curl. This client ignores the proxy variables that Docker may set.
      test:
        - CMD
        - /opt/elkhorn/bin/python
        - -c
        - |
          import http.client
          gateway = http.client.HTTPConnection("127.0.0.1:32168", timeout=4)
          gateway.request("GET", "/readyz")
          raise SystemExit(gateway.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      start_period: 90s
    restart: unless-stopped
    stop_grace_period: 20s
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

  frigate:
    image: ghcr.io/blakeblackshear/frigate:0.18.1
    # Frigate never retries a failed first handshake.
    depends_on:
      gateway:
        condition: service_healthy
    ports:
      # The interface that asks for a login.
      - 8971:8971
    volumes:
      - sockets:/sockets
      - ./frigate:/config
      - recordings:/media/frigate
      - /etc/localtime:/etc/localtime:ro
    tmpfs:
      - /tmp/cache:size=1g
    # Frigate's manual says how much more cameras need.
    shm_size: 256m
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  sockets:
  recordings:
