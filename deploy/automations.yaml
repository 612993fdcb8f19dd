# Home Assistant automations for a listener named "hall". Put your own light in place of light.hall.
- id: edge_cl_doorbell
  alias: Flash for the doorbell
  trigger:
    - platform: state
      entity_id: binary_sensor.hall_doorbell
      to: "on"
  action:
    - repeat:
        count: 10  # an even count leaves the light as it was
        sequence:
          - service: light.toggle
            target:
              entity_id: light.hall
          - delay: 0.7

- id: edge_cl_down
  alias: Warn when the listener is down
  trigger:
    - platform: state
      entity_id: binary_sensor.hall_doorbell
      to: unavailable
      for: "00:01:00"
  action:
    - service: light.turn_on
      target:
        entity_id: light.hall
    - service: persistent_notification.create
      data:
        title: The doorbell listener is down
        message: It hears nothing. Check its microphone, its power and its network.
