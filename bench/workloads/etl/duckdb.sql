SELECT click_id, user_id, page_id, dwell_ms, click_time
FROM {{template "input" "click_id: 'BIGINT', user_id: 'TEXT', page_id: 'TEXT', device: 'TEXT', dwell_ms: 'BIGINT', click_time: 'BIGINT'"}}
WHERE device = 'mobile';
