# Home Assistant automations for a listener named "hall". Put your own light in place of light.hall.
- id: edge_cl_doorbell
  alias: Flash for the doorbell
  triggers:
    - trigger: state
      entity_id: binary_sensor.hall_doorbell
      to: "on"
  actions:
    - repeat:
        count: 10  # an even count leaves the light as it was
        sequence:
          - action: light.toggle
            target:
              entity_id: light.hall
          - delay: 0.7

- id: edge_cl_smoke_alarm
  alias: Tell when a smoke alarm sounds
  triggers:
    - trigger: state
      entity_id: binary_sensor.hall_smoke_alarm
      to: "on"
  actions:
    - action: light.turn_on
      target:
        entity_id: light.hall
    - action: persistent_notification.create
      data:
        title: A smoke alarm was heard
        message: "At {{ trigger.to_state.attributes.get('timestamp') | as_timestamp(as_timestamp(now())) | timestamp_custom('%X') }}."

- id: edge_cl_down
  alias: Warn when the listener is down
  triggers:
    - trigger: state
      entity_id: binary_sensor.hall_doorbell
      to: unavailable
      for: "00:01:00"
  actions:
    - action: light.turn_on
      target:
        entity_id: light.hall
    - action: persistent_notification.create
      data:
        title: The listener is down
        message: "It hears nothing: {{ state_attr('sensor.hall_health', 'trouble') or 'check its power and its network' }}."

- id: edge_cl_warning
  alias: Warn when the listener may miss a sound
  triggers:
    - trigger: state
      entity_id: sensor.hall_health
      to: warning
      for: "00:01:00"
  actions:
    - action: persistent_notification.create
      data:
        title: The listener may miss a sound
        message: "{{ state_attr('sensor.hall_health', 'warnings') | join(' ') }}"
