# Frigate's configuration for ../compose.yaml. Replace the camera with your own.
version: 0.18-0

detectors:
  coral:
    type: zmq
    endpoint: ipc:///sockets/detector

# This file is in Frigate's image. The zmq detector has no default.
model:
  path: /edgetpu_model.tflite
  width: 320
  height: 320

detect:
  enabled: true

mqtt:
  enabled: false

cameras:
  door:
    ffmpeg:
      inputs:
        - path: rtsp://USER:PASSWORD@camera.example:554/stream
          roles: [detect]
