# Three sites and a coordinator on one machine. Put each site's images in data/a, data/b and data/c
# beside this file, then:
#
#   export FEDFLOCK_USER=$(id -u):$(id -g)
#   mkdir made
#   docker compose run --rm --build init
#   docker compose up
#
# The run appears in made/run. No port is published, and each site sees only its own folders.
name: fedflock

x-party: &party
  image: fedflock
  user: ${FEDFLOCK_USER:-1000:1000}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-site: &site
  <<: *party
  command: [join, /site, /data]
  restart: on-failure:5

services:
  init:
    <<: *party
    build: {context: .., dockerfile: deploy/Dockerfile}
    profiles: [setup]
    entrypoint: [sh, -c]
    command:
      - fedflock federation init /made/federation --sites a,b,c --address coordinator:9092
        && mkdir /made/run
    volumes: [./made:/made]

  coordinator:
    <<: *party
    command: [serve, /coordinator, --listen, "0.0.0.0:9092", --out, /run-folder, --resume]
    volumes:
      - ./made/federation/coordinator:/coordinator
      - ./made/run:/run-folder
      - cache-coordinator:/cache

  a:
    <<: *site
    volumes: [./made/federation/a:/site, ./data/a:/data:ro, cache-a:/cache]

  b:
    <<: *site
    volumes: [./made/federation/b:/site, ./data/b:/data:ro, cache-b:/cache]

  c:
    <<: *site
    volumes: [./made/federation/c:/site, ./data/c:/data:ro, cache-c:/cache]

volumes:
  cache-coordinator:
  cache-a:
  cache-b:
  cache-c:
